#include "load/own_tower.h"

namespace plumb {

bool has_own_tower(const ModelFiles& model) {
  if (model.folder() == nullptr) return false;
  const Result<Json> config = model.settings();
  return config.ok() && (*config)["vision_config"].is_object();
}

}  // namespace plumb
