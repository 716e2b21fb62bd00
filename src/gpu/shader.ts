import { type Defines, expandTemplate } from "./template.ts";

export type DType = "f32" | "f16" | "u32";

export const BYTES_PER_ELEMENT: Record<DType, number> = { f32: 4, f16: 2, u32: 4 };

/** Tensors that are read through a texture fill it row by row. A power of two, so that addressing is two bit operations. */
export const TEXTURE_WIDTH = 2048;

/** How a kernel sees one tensor. */
export interface Access {
  /** How it is stored, and what a load converts that to. */
  dtype: DType;
  loaded: DType;
  /** Elements in each load or store. */
  lanes: 1 | 4;
  /** Read from a copy in a texture, which software adapters do several times as fast as from a buffer. */
  textured: boolean;
}

export interface ShaderRequest {
  path: string;
  defines: Defines;
  accesses: Record<string, Access>;
}

export interface Shader {
  label: string;
  code: string;
  /** In binding order, from binding 1. Binding 0 is the uniform `p`. */
  tensors: { name: string; writable: boolean; textured: boolean }[];
  /** The fields of `struct Params`, all four bytes wide. */
  params: { name: string; float: boolean }[];
}

const sources = import.meta.glob<string>("../../shaders/**/*.wgsl", { query: "?raw", import: "default", eager: true });

function read(path: string): string {
  const source = sources[`../../shaders/${path}`];
  if (source === undefined) throw new Error(`There is no shader ${path}.`);
  return source;
}

/** Writes the binding for a tensor `x`, with `loadX(i)` and, if it is writable, `storeX(i, value)`. */
function declareTensor(name: string, binding: number, writable: boolean, access: Access): string {
  const { dtype, loaded, lanes, textured } = access;
  const title = name[0].toUpperCase() + name.slice(1);
  const typeOf = (scalar: DType): string => (lanes === 4 ? `vec4<${scalar}>` : scalar);
  const convert = (value: string, from: DType, to: DType): string => {
    if (from === to) return value;
    return `${to === "f16" ? (lanes === 4 ? "toHalves" : "toHalf") : typeOf(to)}(${value})`;
  };
  const index = lanes === 4 ? "u32(i) >> 2" : "u32(i)";
  const attributes = `@group(0) @binding(${binding})`;
  const loader = (value: string): string => `fn load${title}(i: i32) -> ${typeOf(loaded)} { return ${value}; }`;
  if (textured) {
    const at = `vec2u((${index}) & ${TEXTURE_WIDTH - 1}, (${index}) >> ${Math.log2(TEXTURE_WIDTH)})`;
    const texel = `textureLoad(${name}Data, ${at}, 0)${lanes === 4 ? "" : ".x"}`;
    const value = dtype === "f16" ? `${typeOf(loaded)}(${texel})` : convert(texel, dtype, loaded);
    return `${attributes} var ${name}Data: texture_2d<f32>;\n${loader(value)}`;
  }
  const element = `${name}Data[${index}]`;
  return [
    `${attributes} var<storage, ${writable ? "read_write" : "read"}> ${name}Data: array<${typeOf(dtype)}>;`,
    loader(convert(element, dtype, loaded)),
    ...(writable
      ? [`fn store${title}(i: i32, value: ${typeOf(loaded)}) { ${element} = ${convert("value", loaded, dtype)}; }`]
      : []),
  ].join("\n");
}

function parseParams(code: string): Shader["params"] {
  const fields = /struct Params \{([^}]*)\}/.exec(code.replace(/\/\/.*/g, ""))?.[1] ?? "";
  return [...fields.matchAll(/(\w+): (\w+)/g)].map(([, name, type]) => ({ name, float: type === "f32" }));
}

/** WGSL wants these before all else, and an included file cannot put them there. */
function withDirectivesFirst(code: string): string {
  const directive = /^(enable |diagnostic\().*\n/gm;
  return [...new Set(code.match(directive)), code.replace(directive, "")].join("");
}

const specialised = new Map<string, Shader>();

/** Equal requests give the same object, so it can key a pipeline cache. */
export function specialise(request: ShaderRequest): Shader {
  const key = JSON.stringify(request);
  const known = specialised.get(key);
  if (known) return known;

  const tensors: Shader["tensors"] = [];
  const body = expandTemplate(request.path, request.defines, {
    read,
    declare(direction, name) {
      const access = request.accesses[name];
      if (!access) throw new Error(`${request.path} needs a tensor for "${name}".`);
      const writable = direction === "output";
      tensors.push({ name, writable, textured: access.textured });
      return declareTensor(name, tensors.length, writable, access);
    },
  });
  const half = Object.values(request.accesses).some(({ dtype, loaded }) => dtype === "f16" || loaded === "f16");
  const code = `${withDirectivesFirst(half ? `${body}\n\n${read("lib/half.wgsl")}` : body)}\n\n@group(0) @binding(0) var<uniform> p: Params;\n`;
  const shader = { label: request.path, code, tensors, params: parseParams(code) };
  specialised.set(key, shader);
  return shader;
}

export function writeParams(shader: Shader, values: Record<string, number>, target: DataView): void {
  shader.params.forEach(({ name, float }, index) => {
    if (values[name] === undefined) throw new Error(`${shader.label} needs a value for p.${name}.`);
    if (float) target.setFloat32(index * 4, values[name], true);
    else target.setInt32(index * 4, values[name], true);
  });
}
