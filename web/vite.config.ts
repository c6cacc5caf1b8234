import tailwind from "@tailwindcss/vite";
import react from "@vitejs/plugin-react";
import { defineConfig } from "vite";
import { compression } from "vite-plugin-compression2";

export default defineConfig({
  plugins: [react(), tailwind(), compression({ algorithms: ["gzip"], include: /\.(js|css)$/ })],
  resolve: { tsconfigPaths: true },
  build: {
    outDir: "../src/sika/static",
    emptyOutDir: true,
    // The content security policy allows no font as a data URL.
    assetsInlineLimit: 0,
    chunkSizeWarningLimit: 1200,
    reportCompressedSize: false,
  },
  // The server checks that Origin matches Host, so Host is passed on as it is.
  server: {
    proxy: {
      "^/(api|previews)/": { target: process.env.SIKA_URL ?? "http://127.0.0.1:2026", changeOrigin: false },
    },
  },
});
