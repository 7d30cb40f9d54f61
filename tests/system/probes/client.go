// SPDX-License-Identifier: Apache-2.0

// Prints each URL's body. Built without cgo, it has Go's own resolver.
package main

import (
	"io"
	"log"
	"net/http"
	"os"
)

func main() {
	for _, url := range os.Args[1:] {
		response, err := http.Get(url)
		if err != nil {
			log.Fatal(err)
		}
		io.Copy(os.Stdout, response.Body)
	}
}
