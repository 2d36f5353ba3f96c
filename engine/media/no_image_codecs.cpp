#include "media/image_codecs.h"

namespace plumb {
namespace {

Finding built_without_images() {
  return failure(Code::unsupported_feature, "this build of Plumbline cannot read images",
                 {{"option", "PLUMB_IMAGES"}},
                 "install libspng and libjpeg-turbo, and build with -DPLUMB_IMAGES=ON");
}

}  // namespace

Result<std::vector<uint8_t>> decode_png(const ImageFile& /*file*/) {
  return built_without_images();
}

Result<std::vector<uint8_t>> decode_jpeg(const ImageFile& /*file*/) {
  return built_without_images();
}

}  // namespace plumb
