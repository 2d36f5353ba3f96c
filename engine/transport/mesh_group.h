#pragma once

#include <memory>
#include <vector>

#include "transport/group.h"
#include "transport/mesh.h"

namespace plumb {

// Shards that are nodes of `mesh`, which must outlive the group. `members` are their ranks there.
std::unique_ptr<Group> mesh_group(Mesh& mesh, std::vector<size_t> members);

std::vector<size_t> all_ranks(size_t count);

}  // namespace plumb
