// WGSL leaves the rounding from f32 to f16 open. lavapipe rounds towards zero, which is biased, and turns an overflow
// into the largest value, which hides it from loss scaling. So this rounds to nearest first, and makes the infinity.

enable f16;

fn toHalves(values: vec4f) -> vec4<f16> {
  let bits = bitcast<vec4u>(values);
  let magnitude = bits & vec4u(0x7fffffff);
  let nearest = (magnitude + 0x1000) & vec4u(0x7fffe000);
  let rounded = select(nearest, max(magnitude, vec4u(0x7f800000)), magnitude >= vec4u(0x477ff000));
  return vec4<f16>(bitcast<vec4f>(rounded | (bits ^ magnitude)));
}

fn toHalf(value: f32) -> f16 {
  return toHalves(vec4f(value)).x;
}
