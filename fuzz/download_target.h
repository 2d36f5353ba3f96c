#pragma once

#include "fuzz/seeds.h"

// What comes with a download: addresses, listings, headers, manifests and lists of checksums.
// Nothing is fetched. The name of the first file says which of these it is.
namespace plumb::fuzz {

bool read_download_records(const Files& files);
void add_download_seeds(Seeds& seeds);

}  // namespace plumb::fuzz
