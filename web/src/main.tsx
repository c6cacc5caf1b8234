import { QueryClientProvider } from "@tanstack/react-query";
import { Tooltip } from "radix-ui";
import { createRoot } from "react-dom/client";
import { Toaster } from "sonner";
import { App } from "./app";
import { queries } from "./lib/cache";
import { locale, t } from "./lib/i18n";
import { followTheme } from "./lib/theme";
import { Boundary } from "./ui/boundary";
import "./styles.css";

followTheme();
document.documentElement.lang = locale;

createRoot(document.getElementById("root") as HTMLElement).render(
  <QueryClientProvider client={queries}>
    <Tooltip.Provider delayDuration={400}>
      <Boundary>
        <App />
      </Boundary>
      <Toaster
        position="top-center"
        containerAriaLabel={t("Notifications")}
        toastOptions={{ className: "border-line! bg-raised! font-sans text-ink! shadow-float!" }}
      />
    </Tooltip.Provider>
  </QueryClientProvider>,
);
