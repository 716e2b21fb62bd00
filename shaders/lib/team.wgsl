// A team is the threads that share one long sum: a whole workgroup on hardware, and a single thread on a software
// adapter, where barriers are slow. Every member calls teamSum, and every member gets the sum. The order of additions
// is fixed, so the same inputs give the same bits.

const TEAM_SIZE = {{teamSize}};

#if sums == thread
fn teamSum(value: Value, thread: Thread) -> Value {
  return value;
}
#end

#if sums == workgroup
var<workgroup> teamValues: array<Value, TEAM_SIZE>;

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

#if sums == subgroup
// Subgroups may have any width, so there is room for one to each thread.
var<workgroup> subgroupTotals: array<Value, TEAM_SIZE>;

fn teamSum(value: Value, thread: Thread) -> Value {
  let own = subgroupAdd(value);
  if (subgroupElect()) {
    subgroupTotals[thread.subgroup] = own;
  }
  workgroupBarrier();
  var total = Value(0);
  for (var subgroup = 0u; subgroup < thread.subgroups; subgroup++) {
    total += subgroupTotals[subgroup];
  }
  workgroupBarrier();
  return total;
}
#end
