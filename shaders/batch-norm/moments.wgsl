// Batch norm, pass 2: merges the chunks (Chan, Golub and LeVeque, 1979) and updates the running statistics.
// partials: [chunks, 3, channels]    moments: [2, channels], the mean and 1 / √(variance + ε)

#include "lib/thread.wgsl"
#include "lib/value.wgsl"
#include "lib/team.wgsl"

struct Params {
  channels: i32,
  chunks: i32,
  count: f32,
  momentum: f32,
  epsilon: f32,
}

#input partials
#output moments
#output runningMean
#output runningVariance

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(thread: Thread) {
  let team = divide(threadIndex(thread), TEAM_SIZE);
  let channel = team.x * LANES;

  var total = Value(0);
  for (var chunk = team.y; chunk < p.chunks; chunk += TEAM_SIZE) {
    let at = chunk * 3 * p.channels + channel;
    total += loadPartials(at) * loadPartials(at + p.channels);
  }
  let mean = teamSum(total, thread) / p.count;

  var squares = Value(0);
  for (var chunk = team.y; chunk < p.chunks; chunk += TEAM_SIZE) {
    let at = chunk * 3 * p.channels + channel;
    let offset = loadPartials(at + p.channels) - mean;
    squares += loadPartials(at + 2 * p.channels) + loadPartials(at) * offset * offset;
  }
  squares = teamSum(squares, thread);

  if (team.y > 0 || channel >= p.channels) { return; }
  storeMoments(channel, mean);
  storeMoments(p.channels + channel, 1 / sqrt(squares / p.count + p.epsilon));
  let oldMean = loadRunningMean(channel);
  storeRunningMean(channel, oldMean + p.momentum * (mean - oldMean));
  // One value has no unbiased variance.
  if (p.count > 1) {
    let oldVariance = loadRunningVariance(channel);
    storeRunningVariance(channel, oldVariance + p.momentum * (squares / (p.count - 1) - oldVariance));
  }
}
