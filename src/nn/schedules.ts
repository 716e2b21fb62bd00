/** The share of the learning rate that applies once `progress`, from 0 to 1, of a run is done. */
export const LR_SCHEDULES = {
  constant: (): number => 1,
  /** PyTorch's CosineAnnealingLR, down to zero. */
  cosine: (progress: number): number => (1 + Math.cos(Math.PI * progress)) / 2,
  linear: (progress: number): number => 1 - progress,
  /** A tenth from halfway and a hundredth from three quarters, as in He et al. (2016). */
  step: (progress: number): number => (progress < 0.5 ? 1 : progress < 0.75 ? 0.1 : 0.01),
};

export type LrSchedule = keyof typeof LR_SCHEDULES;

export function learningRateAt({ lr, schedule }: { lr: number; schedule: LrSchedule }, progress: number): number {
  return lr * LR_SCHEDULES[schedule](progress);
}
