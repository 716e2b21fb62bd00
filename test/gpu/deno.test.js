import { kernelSuite } from "./kernels.js";

kernelSuite("deno");
