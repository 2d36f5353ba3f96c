#include "hub/tests/pull_fixture.h"

#include <algorithm>
#include <filesystem>

#include "base/random.h"
#include "hub/checksum.h"
#include "platform/cache_files.h"
#include "platform/file.h"
#include "platform/output_file.h"

namespace plumb {

std::string noise(size_t bytes, uint64_t seed) {
  std::string text(bytes, '\0');
  for (size_t i = 1; i < bytes; ++i) text[i] = static_cast<char>(random_bits(seed, i));
  return text;
}

Names files_under(const std::string& folder) {
  Names names;
  if (!is_directory(folder)) return names;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
    if (entry.is_regular_file()) names.push_back(entry.path().lexically_relative(folder).string());
  }
  std::ranges::sort(names);
  return names;
}

PullTest::PullTest() {
  for (const char* name :
       {"HF_HOME", "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "XDG_CACHE_HOME", "HF_TOKEN",
        "HUGGING_FACE_HUB_TOKEN", "HF_TOKEN_PATH", "HF_HUB_OFFLINE",
        "HF_HUB_DISABLE_IMPLICIT_TOKEN", "HF_HUB_DOWNLOAD_TIMEOUT", "http_proxy", "https_proxy",
        "HTTPS_PROXY", "all_proxy", "ALL_PROXY", "no_proxy", "NO_PROXY"}) {
    set(name, std::nullopt);
  }
  must(make_folders(home.path("tmp")));
  set("HOME", home.path());
  set("TMPDIR", home.path("tmp"));
  set("HF_ENDPOINT", hub.front.url());
  hub.files = {{"config.json", R"({"model_type": "llama"})"},
               {"tokenizer.json", R"({"version": "1.0"})"},
               {"model.safetensors", weights}};
}

// A variable may have been set twice, so the last setting is undone first.
void PullTest::TearDown() {
  while (!variables_.empty()) variables_.pop_back();
}

void PullTest::set(const std::string& name, const std::optional<std::string>& value) {
  variables_.emplace_back(name, value);
}

Result<std::string> PullTest::pull(const std::string& model, Wanted wanted) {
  warnings.clear();
  hub.front.forget_requests();
  hub.storage.forget_requests();
  Result<std::string> outcome = pull_model(model, wanted, progress, warnings, options);
  // Every token, password and signature in these tests holds this word.
  std::string said = outcome.ok() ? *outcome : to_text(outcome.finding());
  for (const Finding& finding : warnings) said += to_text(finding);
  EXPECT_EQ(said.find("SECRET"), std::string::npos) << said;
  return outcome;
}

Finding PullTest::only_warning(Code code, Severity severity) const {
  EXPECT_EQ(warnings.size(), 1U);
  EXPECT_EQ(code_name(warnings.at(0).code), code_name(code));
  EXPECT_EQ(warnings.at(0).severity, severity);
  record_raised(code_name(code));
  return warnings.at(0);
}

std::string PullTest::repo(const std::string& path) const {
  return home.path(".cache/huggingface/hub/models--acme--tiny/" + path);
}

std::string PullTest::weights_blob() const { return repo("blobs/" + sha256_of(weights)); }

void PullTest::plant(const std::string& path, const std::string& bytes) const {
  must(make_folders(parent_path(path)));
  must(write_file(path, bytes));
}

}  // namespace plumb
