#pragma once

#include "base/byte_source.h"

namespace plumb::audio {

// `source`, made safe for libsndfile. That would read a truncated WAV as a shorter one, so it is
// refused here. It would find no samples in a streamed WAV with no length, so the length is filled
// in. Lossy formats are refused, since their decoders' bits differ between hosts.
Result<SourcePtr> checked_container(const SourcePtr& source);

Finding bad_audio(const ByteSource& source, std::string message, Evidence evidence = {});

}  // namespace plumb::audio
