import { createRequire } from "node:module";
import process from "node:process";

const require = createRequire(`${process.env.PTYARD_TEST_VENDORS}/`);

// The type checker knows the browser's names.
export default [require("@eslint/js").configs.recommended, { rules: { "no-undef": "off" } }];
