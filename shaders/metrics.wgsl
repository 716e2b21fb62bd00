// Adds a batch to running totals that stay on the device, so that a step reads nothing back.
// logits: [batch, classes]    labels, loss: [batch]    totals: summed loss, correct answers, samples, this batch's loss

#include "lib/thread.wgsl"
#include "lib/value.wgsl"
#include "lib/team.wgsl"

struct Params {
  batch: i32,
  classes: i32,
  firstPiece: i32,
}

#input logits
#input labels
#input loss
#output totals

fn prediction(sample: i32) -> u32 {
  var best = 0;
  var bestLogit = loadLogits(sample * p.classes);
  for (var c = 1; c < p.classes; c++) {
    let logit = loadLogits(sample * p.classes + c);
    if (logit > bestLogit) {
      best = c;
      bestLogit = logit;
    }
  }
  return u32(best);
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(thread: Thread) {
  var own = vec4f(0);
  for (var sample = i32(thread.local); sample < p.batch; sample += TEAM_SIZE) {
    let loss = loadLoss(sample);
    own += vec4f(loss, f32(prediction(sample) == loadLabels(sample)), 1, loss);
  }
  let batch = teamSum(own, thread);
  if (thread.local == 0) {
    var totals = loadTotals(0);
    if (p.firstPiece == 1) { totals.w = 0; }
    storeTotals(0, totals + batch);
  }
}
