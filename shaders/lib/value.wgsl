// A Value is what one load gives: four neighbouring channels where their count allows, and otherwise one.

const LANES = {{lanes}};
#if lanes == 4
alias Value = vec4f;
#else
alias Value = f32;
#end
