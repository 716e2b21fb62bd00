import { expose } from "comlink";
import { WorkerService } from "./experiment/worker-service.ts";

// A browser would only log this, and leave the run waiting. Thrown, it reaches the pool as an error event.
addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  throw event.reason;
});

expose(new WorkerService());
