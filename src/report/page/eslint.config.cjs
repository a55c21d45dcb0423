// Lints the scripts that `tsconfig.json` checks. `.ci/run` says where the packages are.

const { configs } = require("@eslint/js");
const { exclude } = require("./tsconfig.json");

module.exports = [
  { ignores: exclude.map((name) => `**/${name}`) },
  configs.recommended,
  {
    languageOptions: { sourceType: "script" },
    rules: {
      // The scripts share one scope. tsc knows it, and finds what is not defined.
      "no-undef": "off",
      "no-unused-vars": ["error", { vars: "local" }],
      curly: "error",
      eqeqeq: ["error", "always", { null: "ignore" }],
      "no-var": "error",
      "prefer-const": "error",
    },
  },
];
