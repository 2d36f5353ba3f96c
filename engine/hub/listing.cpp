#include "hub/listing.h"

#include "hub/cache_folder.h"
#include "hub/checksum.h"
#include "hub/hub_name.h"

namespace plumb {

void add_tree_entries(const Json& entries, Listing& listing) {
  for (const Json& entry : entries.items()) {
    const std::string path(entry["path"].text().value_or(""));
    if (entry["type"].text() == "directory" || !is_contained_path(path)) continue;
    // For a large file, the outer id is that of git's pointer to it.
    const Json& content = entry["lfs"].is_object() ? entry["lfs"] : entry;
    listing.files[path] = {
        .size = content["size"].count() ? content["size"].count() : entry["size"].count(),
        .checksum = checksum_in_etag(content["oid"].text().value_or(""))};
  }
}

Listing listing_from_tree_cache(const Json& record) {
  Listing listing;
  if (record["format_version"].count() != 1) return listing;
  for (const auto& [path, file] : record["files"].members()) {
    if (!is_contained_path(path)) continue;
    const Json& id = file["lfs_sha256"].is_null() ? file["blob_id"] : file["lfs_sha256"];
    listing.files[path] = {.size = file["size"].count(),
                           .checksum = checksum_in_etag(id.text().value_or(""))};
  }
  listing.whole = !listing.files.empty();
  return listing;
}

Json listing_to_json(const Listing& listing) {
  Json::Array files;
  for (const auto& [path, file] : listing.files) {
    files.emplace_back(Json::Object{
        {"path", path}, {"size", file.size ? Json(*file.size) : Json()}, {"oid", file.checksum}});
  }
  return Json::Object{{"whole", listing.whole},
                      {"files", std::move(files)},
                      {"absent", Json::list(listing.absent)}};
}

Listing listing_from_json(const Json& record) {
  Listing listing{.whole = record["whole"].boolean().value_or(false)};
  add_tree_entries(record["files"], listing);
  for (const Json& path : record["absent"].items()) {
    listing.absent.emplace(path.text().value_or(""));
  }
  return listing;
}

}  // namespace plumb
