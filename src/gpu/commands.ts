import { MIB, roundUp, sum } from "../core/math.ts";

/** Host bytes and the place in a GPU buffer that they go to or come from. */
export interface Transfer {
  buffer: GPUBuffer;
  offset: number;
  bytes: Uint8Array;
}

export interface StreamSettings {
  maxBufferSize: number;
  /** The most work in one submission, in FLOPs or their equivalent. */
  submissionWork: number;
  /** Throws if the device has failed. */
  checkHealth(): void;
}

const MAX_IN_FLIGHT = 2;
export const STAGING_BYTES = 4 * MIB;
const MAX_READBACK_BYTES = 64 * MIB;

/**
 * Records GPU work in order and submits it in portions. A portion is small enough for a driver's watchdog and for a
 * prompt stop, and may hold several small steps, because waiting for one costs 11 ms under Deno.
 */
export class CommandStream {
  private readonly staging: GPUBuffer;
  private readonly staged: Uint8Array<ArrayBuffer>;
  private stagedBytes = 0;
  private readback?: GPUBuffer;
  private encoder?: GPUCommandEncoder;
  private pass?: GPUComputePassEncoder;
  private work = 0;
  private readonly inFlight: Promise<unknown>[] = [];

  constructor(
    private readonly device: GPUDevice,
    private readonly settings: StreamSettings,
  ) {
    const size = Math.min(STAGING_BYTES, settings.maxBufferSize);
    this.staging = device.createBuffer({ size, usage: GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST });
    this.staged = new Uint8Array(size);
  }

  /** The encoder, for copies and clears. */
  copies(): GPUCommandEncoder {
    this.pass?.end();
    this.pass = undefined;
    this.encoder ??= this.device.createCommandEncoder();
    return this.encoder;
  }

  /** Counts the next dispatch's work. If it does not fit, submits what came before and says so. */
  async reserve(work: number): Promise<boolean> {
    const full = this.work > 0 && this.work + work > this.settings.submissionWork;
    if (full) await this.submit();
    this.work += work;
    return full;
  }

  /** Starts a pass of its own for the next dispatches, so that they can be timed. */
  beginPass(timestampWrites: GPUComputePassTimestampWrites): void {
    this.pass = this.copies().beginComputePass({ timestampWrites });
  }

  dispatch(pipeline: GPUComputePipeline, bindGroup: GPUBindGroup, [x, y]: readonly [number, number]): void {
    this.pass ??= this.copies().beginComputePass();
    this.pass.setPipeline(pipeline);
    this.pass.setBindGroup(0, bindGroup);
    this.pass.dispatchWorkgroups(x, y);
  }

  /** The bytes are copied before this resolves. Browsers differ on writing from shared memory, so none is passed on. */
  async write({ buffer, offset, bytes }: Transfer): Promise<void> {
    const size = roundUp(bytes.length, 4);
    if (this.stagedBytes + size > this.staged.length) await this.submit();
    if (size > this.staged.length) {
      for (let at = 0; at < size; at += this.staged.length) {
        const part = bytes.subarray(at, at + this.staged.length);
        this.staged.set(part);
        this.device.queue.writeBuffer(buffer, offset + at, this.staged.subarray(0, roundUp(part.length, 4)));
      }
      return;
    }
    this.staged.set(bytes, this.stagedBytes);
    this.copies().copyBufferToBuffer(this.staging, this.stagedBytes, buffer, offset, size);
    this.stagedBytes += size;
  }

  /** Fills each transfer's bytes. Maps are slow, so as many transfers as fit share one. */
  async read(transfers: readonly Transfer[]): Promise<void> {
    const readback = this.readbackFor(sum(transfers.map(({ bytes }) => roundUp(bytes.length, 4))));
    let waiting: { at: number; part: Uint8Array }[] = [];
    let used = 0;
    const drain = async (): Promise<void> => {
      await this.submit(() => readback.mapAsync(GPUMapMode.READ, 0, used));
      await this.finish();
      const mapped = new Uint8Array(readback.getMappedRange(0, used));
      for (const { at, part } of waiting) part.set(mapped.subarray(at, at + part.length));
      readback.unmap();
      waiting = [];
      used = 0;
    };
    for (const { buffer, offset, bytes } of transfers) {
      for (let done = 0; done < bytes.length; ) {
        if (used === readback.size) await drain();
        const part = bytes.subarray(done, done + readback.size - used);
        this.copies().copyBufferToBuffer(buffer, offset + done, readback, used, roundUp(part.length, 4));
        waiting.push({ at: used, part });
        used += roundUp(part.length, 4);
        done += part.length;
      }
    }
    if (used > 0) await drain();
  }

  /** Resolves when everything recorded so far has run. */
  async finish(): Promise<void> {
    await this.submit();
    while (this.inFlight.length > 0) await this.retireOldest();
  }

  private readbackFor(bytes: number): GPUBuffer {
    const size = Math.min(roundUp(bytes, 256), MAX_READBACK_BYTES, this.settings.maxBufferSize);
    if (this.readback && this.readback.size >= size) return this.readback;
    this.readback?.destroy();
    this.readback = this.device.createBuffer({ size, usage: GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST });
    return this.readback;
  }

  private async submit(completion = (): Promise<unknown> => this.device.queue.onSubmittedWorkDone()): Promise<void> {
    if (!this.encoder) return;
    if (this.inFlight.length === MAX_IN_FLIGHT) await this.retireOldest();
    if (this.stagedBytes > 0) this.device.queue.writeBuffer(this.staging, 0, this.staged.subarray(0, this.stagedBytes));
    this.device.queue.submit([this.copies().finish()]);
    this.encoder = undefined;
    this.stagedBytes = 0;
    this.work = 0;
    const done = completion();
    // A failure surfaces when the submission is retired; until then it must not count as unhandled.
    done.catch(() => {});
    this.inFlight.push(done);
  }

  private async retireOldest(): Promise<void> {
    try {
      await this.inFlight.shift();
    } finally {
      this.settings.checkHealth();
    }
  }
}
