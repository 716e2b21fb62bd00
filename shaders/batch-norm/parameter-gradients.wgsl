// Batch norm backward, pass 2: sums the chunks.
// partials: [chunks, 2, channels]    dGamma, dBeta: [channels]

#include "lib/thread.wgsl"
#include "lib/value.wgsl"
#include "lib/team.wgsl"

struct Params {
  channels: i32,
  chunks: i32,
}

#input partials
#output dGamma
#output dBeta

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(thread: Thread) {
  let team = divide(threadIndex(thread), TEAM_SIZE);
  let channel = team.x * LANES;

  var dGamma = Value(0);
  var dBeta = Value(0);
  for (var chunk = team.y; chunk < p.chunks; chunk += TEAM_SIZE) {
    let at = chunk * 2 * p.channels + channel;
    dGamma += loadPartials(at);
    dBeta += loadPartials(at + p.channels);
  }
  dGamma = teamSum(dGamma, thread);
  dBeta = teamSum(dBeta, thread);

  if (team.y > 0 || channel >= p.channels) { return; }
  storeDGamma(channel, dGamma);
  storeDBeta(channel, dBeta);
}
