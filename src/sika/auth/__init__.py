"""Accounts, logins, tokens and single sign-on."""
