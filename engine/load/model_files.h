#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/byte_source.h"
#include "base/json.h"
#include "model/model.h"
#include "text/vocabulary.h"

namespace plumb {

// A model as stored, in any format. Each part is checked when it is asked for, so that a file with
// only a vocabulary, or with an architecture that we do not run, still serves where it can.
class ModelFiles {
 public:
  virtual ~ModelFiles() = default;

  virtual std::string name() const = 0;
  virtual std::string format() const = 0;

  // Raw, for a person to look at. Long lists are summed up.
  virtual Result<Json> settings() const = 0;
  virtual Result<std::vector<StoredTensor>> tensors() const = 0;

  virtual Result<Model> model(Findings& warnings) const = 0;

  virtual bool has_vocabulary() const = 0;
  virtual Result<Vocabulary> vocabulary(Findings& warnings) const = 0;

  // The keys for a GGUF copy of `model`.
  virtual Result<Metadata> gguf_metadata(const Model& model, Findings& warnings) const = 0;
};

Result<std::unique_ptr<ModelFiles>> open_gguf_files(const SourcePtr& source);

// `weights` overrides the safetensors files that the folder has under the usual names.
std::unique_ptr<ModelFiles> hugging_face_files(std::unique_ptr<Folder> folder,
                                               SourcePtr weights = nullptr);

}  // namespace plumb
