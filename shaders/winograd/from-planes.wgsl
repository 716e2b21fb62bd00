// Gathers each tile's values from the planes, and transforms them into pixels.

#include "winograd/tiles.wgsl"
#include "lib/epilogue.wgsl"

#input planes
#output image

fn writePixel(at: i32, value: Value, terms: ChannelTerms) {
  if (at >= 0) { storeImage(at, epilogue(value, terms, at)); }
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(thread: Thread) {
  let i = threadIndex(thread) * LANES;
  if (i >= p.planeLength) { return; }
  let tile = tileAt(i);
  let terms = channelTerms(tile.channel);

#for column in inputs
  let column{{column}} = transform(Line(
#for row in inputs
    loadPlanes(({{row}} * {{inputs}} + {{column}}) * p.planeLength + i),
#end
  ));
#end
#for row in outputs
  let row{{row}} = transform(Line(
#for column in inputs
    column{{column}}[{{row}}],
#end
  ));
#for column in outputs
  writePixel(pixelOf(tile, {{row}}, {{column}}), row{{row}}[{{column}}], terms);
#end
#end
}
