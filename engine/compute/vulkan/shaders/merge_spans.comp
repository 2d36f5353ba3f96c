#version 450
// Merges the summaries that attend.comp left; a thread has one element of one query.
#include "spans.glsl"

layout(local_size_x = 64) in;
layout(std430, binding = 3) readonly buffer Summaries { float summaries[]; };
layout(std430, binding = 4) writeonly buffer Out { float outputs[]; };

vec3 summary_of(uint at, uint element) {
  return vec3(summaries[at + VALUE_SIZE], summaries[at + VALUE_SIZE + 1], summaries[at + element]);
}

void main() {
  const uint element = gl_GlobalInvocationID.x;
  const uint head = p.first_head + gl_WorkGroupID.y;
  const uint token = p.first_token + gl_WorkGroupID.z;
  if (element >= VALUE_SIZE) return;
  const uvec2 seen = seen_by(token);
  const uint spans = min(p.spans, (seen.y - 1) / SPAN - seen.x / SPAN + 1);
  vec2 whole = start_of(head);
  float sum = 0;
  vec3 next = summary_of(summary_at(token, head, 0), element);
  [[dont_unroll]] for (uint span = 0; span < spans; ++span) {
    const vec3 own = next;  // The next one travels meanwhile.
    next = summary_of(summary_at(token, head, min(span + 1, spans - 1)), element);
    const vec2 weights = merge_totals(whole, own.xy);
    sum = merged(sum, weights.x, own.z, weights.y);
  }
  outputs[token * p.out_stride + head * VALUE_SIZE + element] = checked(divided(sum, whole.y), p.operation);
}
