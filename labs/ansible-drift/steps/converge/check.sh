for server in "${servers[@]}"; do expect_serving "$server"; done
expect_both_files_enforced
