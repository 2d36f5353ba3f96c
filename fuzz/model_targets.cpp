#include "fuzz/model_targets.h"

#include <algorithm>
#include <utility>

#include "base/limits.h"
#include "cluster/local_placement.h"
#include "conformance/cases/seeded_files.h"
#include "conformance/catalogue.h"
#include "diagnose/file_role.h"
#include "diagnose/memory_estimate.h"
#include "diagnose/weights.h"
#include "fuzz/offsets.h"
#include "fuzz/output_folder.h"
#include "fuzz/promises.h"
#include "load/check.h"
#include "load/convert.h"
#include "load/open_model.h"
#include "load/repair.h"
#include "platform/file.h"
#include "runtime/engine.h"

namespace plumb::fuzz {
namespace {

void check_companion(const InspectedModel& model, const Location& where) {
  const auto files = open_model(where, {.keep_damaged = true});
  if (!accepted(files)) return;
  const Examination companion = examine(**files, false);
  check_findings(companion.findings);
  if (role_of(model) != FileRole::model) return;
  const auto fits = [&](GivenAs place) { return accepted(check_role(companion.inspected, place)); };
  if (fits(GivenAs::mmproj) || fits(GivenAs::lora) || fits(GivenAs::draft)) {
    check_findings(check_pair(model, companion.inspected));
  }
}

bool is_sound_model(const std::string& path) {
  const auto files = open_model(path);
  Findings ignored;
  return files.ok() && checked_model(**files, ignored).ok();
}

void check_copies(const ModelFiles& files, const InspectedModel& inspected) {
  const OutputFolder folder;
  Findings findings;
  const std::string repaired = folder.path("repaired.gguf");
  if (accepted(repair_gguf(files, repaired, ignore_progress, findings))) {
    promise(read_gguf(open_file(repaired).take()).ok(), "what repair writes can be read");
    promise(!inspected.model || is_sound_model(repaired), "repair keeps a model sound");
  }
  if (!inspected.model) return;
  const Model& model = *inspected.model;
  Conversion conversion{.type = &tensor_type(TypeId::f32), .path = folder.path("copy.gguf")};
  auto keys = files.gguf_metadata(model, findings);
  if (accepted(keys) &&
      accepted(convert_to_gguf(model, keys.take(), conversion, ignore_progress, findings))) {
    promise(is_sound_model(conversion.path), "a GGUF copy is sound");
  }
  conversion.path = folder.path("copy.m");
  const Vocabulary* words = inspected.tokenizer ? &inspected.tokenizer->vocabulary() : nullptr;
  if (accepted(convert_to_dllama(model, words, conversion, ignore_progress, findings))) {
    promise(is_sound_model(conversion.path), "a .m copy is sound");
  }
  check_findings(findings);
}

void check_thoroughly(const ModelFiles& files, const Examination& result) {
  accepted(files.settings());
  if (role_of(result.inspected) != FileRole::model) check_finding(role_note(result.inspected));
  const auto deep = check_weights(result.inspected, {}, result.findings, 1, ignore_progress);
  if (accepted(deep)) check_findings(deep->findings);
  check_copies(files, result.inspected);
}

}  // namespace

Result<std::unique_ptr<ModelFiles>> open_first(const Files& files) {
  OpenOptions options{.keep_damaged = true};
  // As in model.q4_0, for a .m file that does not give its type.
  const std::string& name = files[0].name;
  for (const TypeId id : dllama::weight_types) {
    if (find_tensor_type(name.substr(name.rfind('.') + 1)) == &tensor_type(id))
      options.weight_type = &tensor_type(id);
  }
  return open_model(folder_of(files).child(name), options);
}

std::vector<Model> newer_family_models(uint64_t vocabulary) {
  const Json::Object sizes = {
      {"width", 32}, {"ffn", 96}, {"heads", 4}, {"head_size", 8}, {"vocabulary", vocabulary}};
  const Json::Object options = {
      {"window", 2}, {"unrotated", 4}, {"shared_expert", 32}, {"expert_latent", 32}};
  std::vector<Model> models;
  for (const Json& entry : Catalogue::embedded().data["models"].items()) {
    if (models.empty() && entry["architecture"].text() != "gemma4") continue;
    Json::Object fields = entry.members();
    fields.insert(fields.end(), sizes.begin(), sizes.end());
    std::ranges::copy_if(options, std::back_inserter(fields),
                         [&](const auto& option) { return !entry[option.first].is_null(); });
    models.push_back(seeded_model(fields, 1));
  }
  return models;
}

bool check_files(const Files& files) {
  const auto opened = open_first(files);
  if (!accepted(opened)) return false;
  const ModelFiles& model_files = **opened;
  const Examination result = examine(model_files, false);
  check_findings(result.findings);
  if (const auto outline = outline_cache(result.inspected); accepted(outline)) {
    const TensorType& type = tensor_type(TypeId::f32);
    const auto longest = estimate_cache_bytes(*outline, type, limits::context, 1);
    promise(!longest || estimate_cache_bytes(*outline, type, 1, 1) <= longest,
            "an estimate grows with the context");
  }
  if (first_error(model_files.faults()).ok()) check_offsets(result.inspected, files);
  if (files.back().name == "companion") {
    check_companion(result.inspected, folder_of(files).child("companion"));
  }
  const auto is_small = [](const VirtualFile& file) { return file.length() <= 1 << 20; };
  if (files[0].thorough && std::ranges::all_of(files, is_small)) {
    check_thoroughly(model_files, result);
  }
  return first_error(result.findings).ok();
}

bool run_tokens(const Files& files) {
  const auto opened = open_first(files);
  if (!accepted(opened)) return false;
  Findings warnings;
  auto model = checked_model(**opened, warnings);
  if (!accepted(model)) return false;
  const PlacementRequest request{.threads = 1, .context = 3, .memory_limit = 4 << 20};
  const auto placement = choose_placement(*model, request, {3}, warnings);
  if (!accepted(placement)) return false;
  // Most inputs have holes for weights. They get their verdict, and are run all the same.
  const auto check_weights = std::exchange(model->check_weights, Model().check_weights);
  const auto engine = Engine::create(*model, *placement);
  promise(succeeded_if_read(engine), "what is checked as runnable loads");
  if (!engine.ok()) return false;
  accepted(check_weights(warnings));
  const TokenId ids[] = {0, static_cast<TokenId>(model->config.vocabulary - 1), 0};
  const Status status = (*engine)->evaluate_last(ids, 0, [](uint64_t, auto) { return Status(); });
  promise(succeeded_if_read(status) || status.finding().code == Code::non_finite_activation,
          "what loads, runs");
  return status.ok();
}

}  // namespace plumb::fuzz
