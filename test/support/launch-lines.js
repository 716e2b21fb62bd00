// The flags that FedDCT's README gives for CIFAR-10.

const SHARED =
  "--is_fed=1 --fixed_cluster=0 --dataset=cifar10 --num_classes=10 --is_single_branch=0 --is_amp=0 --num_rounds=300 --fed_epochs=1";

export const LAUNCH_LINES = {
  fedgkt: `${SHARED} --split_factor=1 --num_clusters=20 --num_selected=20 --arch=wide_resnet16_8 --spid=fedgkt_wrn168_split1_cifar10_20clients_20choose_300rounds`,
  feddct: `${SHARED} --split_factor=4 --num_clusters=5 --num_selected=5 --arch=wide_resnetsl16_8`,
};
