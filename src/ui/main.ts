import "uplot/dist/uPlot.min.css";
import "./styles/base.css";
import "./styles/form.css";
import "./styles/run.css";
import "./app.ts";
