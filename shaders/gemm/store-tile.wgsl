  // The end of a thread's work: it stores its blocks of C, from row m and column n.
#for i in rowBlocks
#for r in 4
  if (m + {{i}} * 4 + {{r}} < s.rows) {
    let row = outputRow(s, m + {{i}} * 4 + {{r}});
#for j in columnBlocks
    storeFour(row, n + {{j}} * 4, c{{i}}_{{j}}[{{r}}]);
#end
  }
#end
#end
