attnparity_add_tests(cudart attnparity_cudart attnparity_zstd)
attnparity_expose_folder(test_cudart tools)
target_compile_definitions(test_cudart PRIVATE SEED_PTX="${PROJECT_SOURCE_DIR}/tools/fuzz/seed.ptx")
