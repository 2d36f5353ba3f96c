#include "conformance/export.h"

#include <map>

#include "base/json_text.h"
#include "conformance/embedded.h"
#include "conformance/golden.h"
#include "platform/cache_files.h"
#include "platform/file.h"
#include "platform/output_file.h"

namespace plumb {
namespace {

Json as_json(const Golden& golden) {
  Json::Array positions;
  for (size_t position = 0; position < golden.tokens.size(); ++position) {
    const LogitSummary& summary = golden.summaries[position];
    const auto logits = std::span(golden.logits).subspan(position * golden.kept, golden.kept);
    positions.emplace_back(Json::Object{
        {"ids", Json::list(std::span(golden.ids).subspan(position * golden.kept, golden.kept))},
        {"logits", Json::list(std::vector<double>(logits.begin(), logits.end()))},
        {"mean", summary.mean},
        {"rms", summary.rms},
        {"log_sum_exp", summary.log_sum_exp}});
  }
  return Json::Object{{"version", 1},
                      {"provenance", golden.provenance},
                      {"vocabulary", golden.vocabulary},
                      {"tokens", Json::list(golden.tokens)},
                      {"positions", std::move(positions)}};
}

}  // namespace

Result<size_t> export_suite(const std::string& folder) {
  std::map<std::string, std::string> files;
  for (const EmbeddedFile& file : embedded_files()) {
    const std::string path = join_path(folder, file.path);
    files[path] = file.bytes;
    if (!path.ends_with(".golden")) continue;
    const Golden golden = TRY(read_golden(memory_source(path, std::string(file.bytes))));
    files[path + ".json"] = to_json_text(as_json(golden)) + "\n";
  }
  for (const auto& [path, bytes] : files) {
    if (!path_exists(path)) continue;
    if (const auto there = read_stream(path, bytes.size()); !there.ok() || *there != bytes) {
      return failure(Code::write_failed, "the export would replace another file", {{"file", path}},
                     "give an empty folder");
    }
  }
  for (const auto& [path, bytes] : files) {
    if (path_exists(path)) continue;
    TRY(make_folders(parent_path(path)));
    TRY(write_cache_file(path, bytes));
  }
  return files.size();
}

}  // namespace plumb
