// 32 activations in 8 bits. In a buffer they take 12 words, in this order.
struct InputRun {
  uvec4 low;  // The signed codes of each half.
  uvec4 high;
  ivec2 sums;  // Of each half's codes.
  float scale;  // Of the run's block.
};
