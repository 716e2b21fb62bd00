// Catches the mistakes in a user's hooks that would otherwise have no effect, or end in a message about Shoal's insides.

import { InputError } from "../../core/errors.ts";
import { hashOfBits, sum } from "../../core/math.ts";
import type { LOSS_OPS, LossHook } from "../../train/hooks.ts";
import { FIT_HOOKS, type FitInstruction, type LocalTrainer, type Strategy } from "./strategy.ts";

type Hook = (...args: never[]) => unknown;

const ARGUMENTS = {
  tensor: (value: unknown) => typeof value === "object" && value !== null && "graph" in value,
  number: Number.isFinite,
  "[axes]": Array.isArray,
  WGSL: (value: unknown) => typeof value === "string" || Number.isFinite(value),
  "temperature?": (value: unknown = 1) => typeof value === "number" && value > 0,
};
type Signature = (keyof typeof ARGUMENTS)[];

const [UNARY, BINARY, REDUCTION]: Signature[] = [["tensor"], ["tensor", "tensor"], ["tensor", "[axes]"]];
// biome-ignore format: they are grouped by subject
const SIGNATURES: Record<keyof typeof LOSS_OPS, Signature> = {
  add: BINARY, subtract: BINARY, multiply: BINARY, divide: BINARY, scale: ["tensor", "number"],
  exp: UNARY, log: UNARY, square: UNARY, softplus: UNARY, apply: ["tensor", "WGSL", "WGSL"], detach: UNARY,
  sum: REDUCTION, mean: REDUCTION, max: REDUCTION, logSoftmax: ["tensor", "temperature?"], cosineSimilarity: BINARY,
};

const describe = (value: unknown): string =>
  ARGUMENTS.tensor(value) ? "tensor" : value instanceof Object ? value.constructor.name : String(value);

function checkingOps(loss: LossHook): LossHook {
  return (tensors, ops) => {
    const checked = Object.entries(SIGNATURES).map(([name, signature]) => [
      name,
      (...args: never[]) => {
        if (signature.every((kind, index) => ARGUMENTS[kind](args[index])))
          return (ops[name as keyof typeof ops] as Hook)(...args);
        throw new InputError(`${name} takes (${signature.join(", ")}), not (${args.map(describe).join(", ")}).`);
      },
    ]);
    return loss(tensors, Object.fromEntries(checked));
  };
}

/** What step() returns is not used, and no one waits for it. That is harmless if it has moved the parameters too. */
function steppingInPlace(step: Required<Strategy>["step"]): Strategy["step"] {
  return (parameters, update, round) => {
    const before = sum(parameters);
    const result: unknown = step(parameters, update, round);
    const isLost = result instanceof Promise || (ArrayBuffer.isView(result) && result !== parameters);
    if (isLost && sum(parameters) === before)
      throw new InputError("It must change its first argument in place, and cannot be async.");
    return result;
  };
}

/** The parts of an update are views of the array that is sent, so one that is put in their place would not be. */
function finishingInPlace(finish: Required<Strategy>["finish"]): Strategy["finish"] {
  return async (instruction, update, steps) => {
    const views = Object.entries(update);
    const result: unknown = await finish(instruction, update, steps);
    if (result instanceof Object && "parameters" in result && result.parameters !== update.parameters)
      throw new InputError("It returns an update. Change its second argument in place.");
    const [name] = views.find(([name, view]) => Reflect.get(update, name) !== view) ?? [];
    if (name) throw new InputError(`It replaces update.${name}. Change that in place, as with update.${name}.set().`);
  };
}

/** A pass that is still under way when the hook returns would give its result, or its error, to no one. */
function awaitingPasses(beforeFit: Required<Strategy>["beforeFit"]): Strategy["beforeFit"] {
  return async (instruction, { train, evaluate }) => {
    const pending = new Set<Promise<unknown>>();
    const watch = <Result>(pass: Promise<Result>): Promise<Result> => {
      const settle = (): boolean => pending.delete(pass);
      pending.add(pass);
      pass.then(settle, settle);
      return pass;
    };
    const watched: LocalTrainer = {
      train: (...args) => watch(train(...args)),
      evaluate: (weights) => watch(evaluate(weights)),
    };
    await beforeFit(instruction, watched);
    if (pending.size === 0) return;
    await Promise.allSettled(pending);
    throw new InputError("It returns before train() or evaluate() has finished. Await each call.");
  };
}

/** A change would reach the other clients and the server from a module, and no one from an inline strategy. */
function sparingShared(hook: Hook): Hook {
  return async (...args) => {
    const instruction: FitInstruction = args[0];
    const { start, broadcast } = instruction;
    const shared = { "start.parameters": start.parameters, "start.statistics": start.statistics, broadcast };
    const before = Object.values(shared).map(hashOfBits);
    const result = await hook(...args);
    if (instruction.start !== start)
      throw new InputError("It replaces start. To train other weights, call train() in beforeFit().");
    const [name] = Object.entries(shared).find(([, values], index) => hashOfBits(values) !== before[index]) ?? [];
    if (name) throw new InputError(`It changes ${name}, which other clients share. Change a copy, made with slice().`);
    return result;
  };
}

/** The client holds on to `state` and `metrics`, so they take the contents of any that the hook puts in their place. */
function keepingState(hook: Hook): Hook {
  return async (...args) => {
    const instruction: FitInstruction = args[0];
    const before = { ...instruction };
    const result = await hook(...args);
    for (const part of ["state", "metrics"] as const) replaceContents(before[part], instruction[part]);
    Object.assign(instruction, { state: before.state, metrics: before.metrics });
    return result;
  };
}

export function replaceContents(target: Record<string, unknown>, source: object): void {
  const contents = { ...source };
  for (const name of Object.keys(target)) delete target[name];
  Object.assign(target, contents);
}

function synchronous(hook: Hook): Hook {
  return (...args) => {
    const result = hook(...args);
    if (!(result instanceof Promise)) return result;
    // The refusal is the one error to report.
    result.catch(() => {});
    throw new InputError("It cannot be async.");
  };
}

/** These checks apply to every hook that takes an instruction. */
const onClient = (hook: Hook): Hook => keepingState(sparingShared(hook));

export function catchingMistakes(name: keyof Strategy, hook: Hook): Hook {
  if (name === "step") return steppingInPlace(hook as never) as Hook;
  if (name === "loss") return synchronous(checkingOps(hook as LossHook));
  if (name === "finish") return onClient(finishingInPlace(hook as never) as Hook);
  if (name === "beforeFit") return onClient(awaitingPasses(hook as never) as Hook);
  return FIT_HOOKS.some((each) => each === name) ? onClient(hook) : synchronous(hook);
}
