import { expose } from "comlink";
import { Probe } from "../../experiment/probe.ts";

expose(Probe);
