/** What points each real CLI at a scripted model: variables, and files under a new HOME. Every key is made up. */
export const MADE_UP_KEY = "made-up-key-0123456789";

export const AGENT_SETUPS = {
  claude: (url: string) => ({
    env: {
      ANTHROPIC_BASE_URL: url,
      ANTHROPIC_API_KEY: MADE_UP_KEY,
      CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
      DISABLE_TELEMETRY: "1",
      DISABLE_AUTOUPDATER: "1",
    },
    files: {},
  }),
  codex: (url: string) => ({
    env: { MOCK_KEY: MADE_UP_KEY },
    files: {
      ".codex/config.toml": `model_provider = "mock"
check_for_update_on_startup = false
analytics.enabled = false
features.plugins = false

[model_providers.mock]
name = "mock"
base_url = "${url}/v1"
env_key = "MOCK_KEY"
wire_api = "responses"
`,
    },
  }),
  opencode: (url: string) => ({
    env: { OPENCODE_DISABLE_MODELS_FETCH: "1" },
    files: {
      ".config/opencode/opencode.json": JSON.stringify({
        autoupdate: false,
        model: "mock/m",
        provider: {
          mock: {
            npm: "@ai-sdk/openai-compatible",
            options: { baseURL: `${url}/v1`, apiKey: MADE_UP_KEY },
            models: { m: { cost: { input: 3, output: 15 } } },
          },
        },
      }),
    },
  }),
  gemini: (url: string) => ({
    env: { GOOGLE_GEMINI_BASE_URL: url, GEMINI_API_KEY: MADE_UP_KEY, GEMINI_MODEL: "gemini-2.5-flash" },
    files: {
      ".gemini/settings.json": JSON.stringify({
        security: { auth: { selectedType: "gemini-api-key" } },
        privacy: { usageStatisticsEnabled: false },
      }),
    },
  }),
  copilot: (url: string) => ({
    env: {
      COPILOT_PROVIDER_BASE_URL: `${url}/v1`,
      COPILOT_PROVIDER_API_KEY: MADE_UP_KEY,
      COPILOT_MODEL: "m",
      COPILOT_OFFLINE: "true",
    },
    files: {},
  }),
};
