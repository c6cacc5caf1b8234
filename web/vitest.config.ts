import { defineConfig } from "vitest/config";

export default defineConfig({
  resolve: { tsconfigPaths: true },
  test: {
    include: ["src/**/*.test.{ts,tsx}"],
    environment: "happy-dom",
    // A new DOM for each file would take longer than all the tests.
    isolate: false,
    setupFiles: "src/testing/setup.ts",
    env: { TZ: "UTC" },
    restoreMocks: true,
    unstubGlobals: true,
    expect: { requireAssertions: true },
  },
});
