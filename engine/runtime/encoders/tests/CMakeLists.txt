if(NOT PLUMB_AUDIO)
  return()
endif()

plumb_tests(audio SOURCES audio_test.cpp USES plumb_audio_encoder plumb_test_program
  SLOW Ultravox.WeightsThatAreNotFinite* Ultravox.NeitherThreads* AudioCommand.NeitherNodes*)
target_compile_definitions(audio_tests PRIVATE PLUMB_HAS_ZEROMQ=$<BOOL:${PLUMB_ZEROMQ}>)
plumb_tests(whisper SOURCES whisper_test.cpp USES plumb_audio_encoder plumb_test_program LABEL download)
