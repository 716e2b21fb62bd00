// Softmax cross-entropy, forward and backward, with one thread for each sample.
//   loss = log Σ exp(logits) − logits[label]        dLogits = (softmax(logits) − oneHot(label)) · dLoss
// logits, dLogits: [batch, classes]    labels, loss, dLoss: [batch]

#include "lib/thread.wgsl"

struct Params {
  batch: i32,
  classes: i32,
}

#input logits
#input labels
#if backward
#input dLoss
#output dLogits
#else
#output loss
#end

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(thread: Thread) {
  let sample = threadIndex(thread);
  if (sample >= p.batch) { return; }
  let row = sample * p.classes;
  let label = i32(loadLabels(sample));

  // Subtracting the largest logit keeps exp() from overflowing.
  var largest = loadLogits(row);
  for (var c = 1; c < p.classes; c++) {
    largest = max(largest, loadLogits(row + c));
  }
  var total = 0.0;
  for (var c = 0; c < p.classes; c++) {
    total += exp(loadLogits(row + c) - largest);
  }

#if backward
  let dLoss = loadDLoss(sample);
  for (var c = 0; c < p.classes; c++) {
    let probability = exp(loadLogits(row + c) - largest) / total;
    storeDLogits(row + c, (probability - f32(c == label)) * dLoss);
  }
#else
  storeLoss(sample, log(total) + (largest - loadLogits(row + label)));
#end
}
