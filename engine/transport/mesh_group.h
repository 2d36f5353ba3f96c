#pragma once

#include <memory>
#include <vector>

#include "transport/group.h"
#include "transport/mesh.h"

namespace plumb {

// Shards that are nodes of `mesh`, which must outlive the group. `members` are their ranks there.
std::unique_ptr<Group> mesh_group(Mesh& mesh, std::vector<size_t> members);

// The groups of this node's shards, in order. `nodes` has the rank in `mesh` of every shard, and
// ascends. A node has at most 256 shards, and each needs a thread of its own.
std::vector<std::unique_ptr<Group>> groups_of_node(Mesh& mesh, const std::vector<size_t>& nodes);

std::vector<size_t> all_ranks(size_t count);

}  // namespace plumb
