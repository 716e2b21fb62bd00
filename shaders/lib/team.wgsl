// A team is the threads that share one long sum: a whole workgroup on hardware, and a single thread on a software
// adapter, where barriers are slow. The order of additions is fixed, so the same inputs give the same bits.

const TEAM_SIZE = {{teamSize}};

#if teamSize == 1
fn teamSum(value: Value, thread: Thread) -> Value {
  return value;
}
#else
var<workgroup> teamValues: array<Value, TEAM_SIZE>;

// Every member calls this, and every member gets the sum.
fn teamSum(value: Value, thread: Thread) -> Value {
  teamValues[thread.local] = value;
  workgroupBarrier();
  for (var half = TEAM_SIZE / 2u; half > 0; half /= 2) {
    if (thread.local < half) {
      teamValues[thread.local] += teamValues[thread.local + half];
    }
    workgroupBarrier();
  }
  let total = teamValues[0];
  workgroupBarrier();
  return total;
}
#end
