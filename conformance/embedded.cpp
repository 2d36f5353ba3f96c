#include "conformance/embedded.h"

#include <algorithm>

#include "platform/file.h"

namespace plumb {
namespace {

const EmbeddedFile* find_embedded(std::string_view path) {
  const auto files = embedded_files();
  const auto found = std::ranges::find(files, path, &EmbeddedFile::path);
  return found == files.end() ? nullptr : &*found;
}

class EmbeddedFolder final : public Folder {
 public:
  explicit EmbeddedFolder(std::string path) : path_(std::move(path)) {}

  std::string name() const override { return path_; }
  bool has(std::string_view file) const override {
    return find_embedded(join_path(path_, file)) != nullptr;
  }
  Result<SourcePtr> open(std::string_view file) const override {
    return open_embedded(join_path(path_, file));
  }

 private:
  std::string path_;
};

}  // namespace

Result<SourcePtr> open_embedded(std::string_view path) {
  const EmbeddedFile* file = find_embedded(path);
  if (file == nullptr)
    return failure(Code::internal_error, "a fixture is missing", {{"file", path}});
  return memory_source(std::string(path), std::string(file->bytes));
}

Result<std::unique_ptr<ModelFiles>> open_embedded_model(const std::string& path) {
  if (find_embedded(path) == nullptr) {
    return hugging_face_files(std::make_unique<EmbeddedFolder>(path));
  }
  const SourcePtr source = TRY(open_embedded(path));
  return open_gguf_files(source);
}

}  // namespace plumb
