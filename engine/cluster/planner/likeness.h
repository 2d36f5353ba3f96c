#pragma once

#include "cluster/planner/cluster_profile.h"

namespace plumb {

// Measurements are noisy. Speeds within this ratio count as equal. It is wider for identical nodes
// on one host, which can differ only by chance.
inline double noise_ratio(const NodeFacts& a, const NodeFacts& b) {
  return a.host == b.host && a.threads == b.threads && a.gpu == b.gpu ? 1.6 : 1.2;
}

}  // namespace plumb
