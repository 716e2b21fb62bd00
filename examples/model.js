// A model of your own, for 28×28 grey images in ten classes. Run it with
//
//   npm run -s shoal -- train --arch examples/model.js

export default {
  inputShape: [28, 28, 1],

  forward(x, layers, { relu, maxPool }) {
    const features = relu(layers.norm("bn", layers.conv("conv", x, { filters: 4, size: 4, stride: 2, padding: 1 })));
    return layers.linear("fc", maxPool(features, { size: 2 }), 10);
  },
};
