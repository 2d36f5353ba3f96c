#pragma once

#include "base/byte_source.h"

namespace plumb::audio {

// What libsndfile may be shown of `source`. Left alone, it takes a cut WAV for a shorter one, and
// finds nothing in one whose writer could not go back to fill in the length. So the first is
// refused here, and the second gets its length. Lossy formats are refused too, as their decoders'
// bits differ between hosts.
Result<SourcePtr> checked_container(const SourcePtr& source);

Finding bad_audio(const ByteSource& source, std::string message, Evidence evidence = {});

}  // namespace plumb::audio
