// Arithmetic with no loads, to measure the most that an adapter can do. Eight chains keep its units from waiting.

#include "lib/thread.wgsl"

struct Params {
  turns: i32,
  factor: f32,
  term: f32,
}

#output y

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(thread: Thread) {
  let i = threadIndex(thread) * 4;
#for n in 8
  var chain{{n}} = vec4f(0.1, 0.2, 0.3, 0.4) * f32(i + {{n}});
#end
  for (var turn = 0; turn < p.turns; turn++) {
#for repeat in 16
#for n in 8
    chain{{n}} = chain{{n}} * p.factor + p.term;
#end
#end
  }
  storeY(i, chain0 + chain1 + chain2 + chain3 + chain4 + chain5 + chain6 + chain7);
}
