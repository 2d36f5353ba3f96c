#include "cli/output_guard.h"

#include <fmt/core.h>

#include <algorithm>
#include <mutex>

#include "cli/file_content.h"
#include "formats/dllama_model.h"
#include "load/open_model.h"
#include "platform/cache_files.h"
#include "platform/file.h"
#include "platform/file_guard.h"
#include "tokenizer/vocab/dllama.h"

namespace plumb {
namespace {

struct GuardedOutput {
  std::string path;
  std::string_view flag;
  std::vector<FileContent> own_kinds = {};
};

std::vector<GuardedOutput> outputs_of(Command command, const Options& options) {
  using enum FileContent;
  if (options.cases.junit) return {{*options.cases.junit, "--junit"}};
  // keygen never replaces a file, so it needs no guard.
  if (options.out.empty() || command == keygen_command) return {};
  if (command == repair_command) return {{options.out, "--out", {gguf_model, gguf_companion}}};
  if (command != convert_command && command != synth_command) return {{options.out, "--out"}};
  if (!options.out.ends_with(".m")) return {{options.out, "--out", {gguf_model}}};
  return {{options.out, "--out", {dllama_model}},
          {dllama_tokenizer_path(options.out), "the .t file of --out", {dllama_tokenizer}}};
}

Finding would_replace(std::string_view flag, std::string_view what, const std::string& path) {
  return failure(Code::bad_usage, fmt::format("{} would replace {}", flag, what), {{"file", path}},
                 "give another name, or remove that file first");
}

Status check_replaceable(const GuardedOutput& output) {
  // Pipes and devices lose nothing, and the shell has already opened standard output.
  if (!regular_file_size(output.path) || is_standard_output(output.path)) return {};
  const FileContent content = TRY(content_of(output.path));
  if (content != FileContent::other && std::ranges::count(output.own_kinds, content) == 0) {
    return would_replace(output.flag, description_of(content), output.path);
  }
  if (!is_read_only(output.path)) return {};
  return failure(Code::write_failed, fmt::format("{} would replace a read-only file", output.flag),
                 {{"file", output.path}}, "give another name, or make that file writable");
}

class OutputGuard final : public FileGuard {
 public:
  explicit OutputGuard(const std::vector<GuardedOutput>& outputs) : outputs_(outputs) {}

  Status allow_reading(const std::string& path) override {
    for (const GuardedOutput& output : outputs_) {
      const bool same = path == "-" ? is_standard_input(output.path) : same_file(path, output.path);
      if (!same || !regular_file_size(output.path)) continue;
      const std::lock_guard lock(mutex_);
      refusal_ = failure(Code::bad_usage, fmt::format("{} would replace an input", output.flag),
                         {{"file", path}, {"output", output.path}}, "give another name");
      return refusal_;
    }
    return {};
  }

  // Checked again here: a reader may have ignored a refusal, and a file may have appeared at the
  // output's path since the start.
  Status allow_writing(const std::string& path) override {
    TRY(refusal());
    for (const GuardedOutput& output : outputs_) {
      if (same_file(path, output.path)) TRY(check_replaceable(output));
    }
    return {};
  }

  Status refusal() {
    const std::lock_guard lock(mutex_);
    return refusal_;
  }

 private:
  const std::vector<GuardedOutput>& outputs_;
  std::mutex mutex_;
  Status refusal_;
};

// Whether the .t file fits the .m file. False if either is not of that format.
Result<bool> are_a_pair(const std::string& model_path, const ByteSource& tokenizer) {
  if (!regular_file_size(model_path)) return false;
  const auto model = dllama::read_model(TRY(open_unguarded(model_path)));
  TRY(check_was_readable(model.status()));
  if (!model.ok()) return false;
  const uint64_t rows = model->header.count(dllama::Key::vocabulary);
  const auto words = read_dllama_tokenizer(tokenizer, rows);
  TRY(check_was_readable(words.status()));
  // Embeddings are often padded, but by a few percent.
  return words.ok() && words->tokens.size() <= rows && words->tokens.size() >= rows - rows / 8;
}

}  // namespace

Status with_guarded_outputs(Command command, const Options& options,
                            const std::function<Status()>& work) {
  const std::vector<GuardedOutput> outputs = outputs_of(command, options);
  for (const GuardedOutput& output : outputs) TRY(check_replaceable(output));
  OutputGuard guard(outputs);
  Status outcome = work();
  TRY(guard.refusal());  // It is the cause of whatever else went wrong.
  return outcome;
}

Status check_older_tokenizer(const std::string& model_path, const Vocabulary& vocabulary,
                             uint64_t embedding_rows) {
  const std::string path = dllama_tokenizer_path(model_path);
  if (regular_file_size(path).value_or(0) == 0) return {};
  const SourcePtr older = TRY(open_unguarded(path));
  if (TRY(are_a_pair(model_path, *older))) return {};
  Findings told_when_written;
  const std::string bytes =
      TRY(vocabulary_to_dllama(vocabulary, embedding_rows, told_when_written));
  if (older->size() == bytes.size() && TRY(read_all(*older, bytes.size())) == bytes) return {};
  return would_replace("the .t file of --out", "a file that is not the tokenizer of that .m file",
                       path);
}

}  // namespace plumb
