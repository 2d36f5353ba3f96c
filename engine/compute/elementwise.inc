// The functions of single floats. This file is both C++ and GLSL. The includer provides
// constants.inc, GLSL's abs, max and bit casts, and a correctly rounded fused() and divided().

float floored(float x) { return abs(x) < smallest_operand ? 0.0F : x; }

float exp(float x) {
  const float bounded = x > exp_highest ? exp_highest : x;
  // x = n ln 2 + r, so exp(x) = 2^n exp(r).
  const float shifted = fused(bounded, log2_e, rounding_shift);
  const float n = shifted - rounding_shift;
  const float r = fused(n, -ln2_low, fused(n, -ln2_high, bounded));
  float series = exp_series[0];
  for (int i = 1; i < series_terms; ++i) series = fused(series, r, exp_series[i]);
  const float power = uintBitsToFloat((floatBitsToUint(shifted) + 127U) << 23);
  return x < exp_lowest ? 0.0F : series * power;
}

float sigmoid_gate(float gate, float x) { return divided(x, 1 + exp(0 - gate)); }

float swiglu(float gate, float up) { return sigmoid_gate(gate, gate) * up; }

float geglu(float gate, float up) {
  return divided(gate, 1 + exp(gate * fused(gate * gate, gelu_cubic, gelu_linear))) * up;
}

float decay(float rate, float x) {
  const float e = exp(0 - abs(x));
  const float z = divided(e, 2 + e);
  float series = atanh_series[0];
  for (int i = 1; i < series_terms; ++i) series = fused(series, z * z, atanh_series[i]);
  const float exponent = rate * fused(2 * z, series, max(x, 0.0F));
  return exponent < lowest_log_decay ? 0.0F : exp(exponent);
}

float softmax_weight(float score, float largest, float scale) {
  const float exponent = (score - largest) * scale;
  return exponent < lowest_log_weight ? 0.0F : exp(exponent);
}

float merged(float whole, float whole_weight, float span, float span_weight) {
  return floored(fused(floored(span), span_weight, whole * whole_weight));
}
