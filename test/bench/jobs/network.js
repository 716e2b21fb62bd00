/** Shoal's basic-block ResNets and Wide ResNets, over a peer's operations. `has` says whether a parameter exists. */
export function residualNetwork({ keep, conv, norm, relu, add, halve, head }, has, arch, images) {
  const layer = (x, convName, normName, stride) => norm(conv(x, `${convName}.weight`, stride), normName);
  let x = relu(layer(images, "conv1", "bn1", 1));
  for (let stage = 1; stage <= 3; stage++) {
    for (let index = 0; has(`layer${stage}.${index}.conv1.weight`); index++) {
      const name = `layer${stage}.${index}`;
      const stride = stage > 1 && index === 0 ? 2 : 1;
      const inner = relu(layer(keep(x), `${name}.conv1`, `${name}.bn1`, stride));
      const branch = layer(inner, `${name}.conv2`, `${name}.bn2`, 1);
      const pools = arch.startsWith("wide") && stride > 1;
      if (has(`${name}.downsample.0.weight`)) {
        x = layer(pools ? halve(x) : x, `${name}.downsample.0`, `${name}.downsample.1`, pools ? 1 : stride);
      }
      x = relu(add(branch, x));
    }
  }
  return head(x);
}
