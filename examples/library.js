// Defines a model and trains it across five clients. It runs under Deno, and in an app that Vite builds.

import { federate } from "shoal-webgpu";

const model = {
  inputShape: [784],
  forward: (x, layers, { relu }) => layers.linear("fc2", relu(layers.linear("fc1", x, 64)), 10),
};

const { accuracy, safetensors } = await federate({
  model,
  clients: 5,
  rounds: 2,
  onEvent: (event) => event.event === "round" && console.log(`Round ${event.round}: loss ${event.loss.toFixed(3)}`),
});
console.log(`Accuracy ${accuracy}, with ${(await safetensors()).length} bytes of weights`);
