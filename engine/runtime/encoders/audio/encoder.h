#pragma once

#include "runtime/encoders/audio/stage.h"

namespace plumb::audio_encoder {

// Encodes the output of audio::log_mel() for 30 s into piece_positions rows of `encoder.width`.
Result<std::vector<float>> encode_piece(const Encoder& encoder, std::span<const float> mel,
                                        const Processor& processor,
                                        const std::function<void(const EncoderLayer&)>& layer_done);

}  // namespace plumb::audio_encoder
