import { t } from "~/lib/i18n";
import { Field } from "~/ui/form";

export function EmailField({ autoComplete = "username" }: { autoComplete?: string }) {
  return (
    <Field label={t("Email")}>
      <input
        name="email"
        inputMode="email"
        autoComplete={autoComplete}
        autoCapitalize="none"
        spellCheck={false}
        required
      />
    </Field>
  );
}

export function NewPasswordField({
  label = t("Password"),
  name = "password",
}: {
  label?: string;
  name?: string;
}) {
  return (
    <Field label={label} hint={t("At least 8 characters.")}>
      <input name={name} type="password" autoComplete="new-password" minLength={8} required />
    </Field>
  );
}
