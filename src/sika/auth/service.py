"""The parts of authentication, as one object."""

from sika.auth.accounts import Accounts
from sika.auth.local import LocalAuth
from sika.auth.sign_on import SignOn
from sika.auth.signing import Signer
from sika.auth.tokens import Logins, PersonalTokens
from sika.config.live import LiveConfig
from sika.storage.database import Database


class Auth:
    def __init__(self, config: LiveConfig, database: Database, *, is_off: bool) -> None:
        """Loads the secret, which blocks. With `is_off`, whoever is at this machine is the one user."""
        self.is_off = is_off
        self.signer = Signer.load(config.locations.home, config.settings.auth)
        self.accounts = Accounts(database)
        self.tokens = PersonalTokens(database)
        self.logins = Logins(config, database, self.signer)
        self.local = LocalAuth(config, database, self.signer, self.accounts, self.logins)
        self.sign_on = SignOn(config, database, self.signer)
